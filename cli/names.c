#include "names.h"

#include <ctype.h>
#include <strings.h>

void add_name(name_list *names, const char *name, size_t length) {
    GROW(names->starts, names->starts_capacity, names->count + 1);
    GROW(names->pool, names->pool_capacity, names->pool_used + (int64_t)length + 1);
    char *copy = names->pool + names->pool_used;
    for (size_t i = 0; i < length; i++)
        copy[i] = (char)((unsigned char)name[i] < ' ' ? ' ' : name[i]);
    copy[length] = 0;
    names->starts[names->count++] = names->pool_used;
    names->pool_used += (int64_t)length + 1;
}

void push_name(name_list *names, const char *name) {
    add_name(names, name, strlen(name));
}

void add_number(name_list *names, int64_t number) {
    char digits[24];
    sprintf(digits, "%" PRId64, number);
    push_name(names, digits);
}

name_list numbered_names(int64_t count) {
    name_list names = {0};
    for (int64_t i = 0; i < count; i++) add_number(&names, i);
    return names;
}

const char *first_names(const name_list *names) {
    enum { SHOWN = 5 };
    const char *shown = "";
    for (int64_t i = 0; i < LESSER(names->count, SHOWN); i++)
        shown = text("%s%s%.60s", shown, i ? ", " : "", name_at(names, i));
    return names->count > SHOWN ? text("%s, ...", shown) : shown;
}

/* The slot that holds `name`, or the free one where it belongs. The hash is FNV-1a. */
static int32_t *slot_of(const name_index *index, const char *name) {
    uint64_t hash = 0xCBF29CE484222325;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        hash = (hash ^ (uint64_t)tolower(*at)) * 0x100000001B3;
    for (hash ^= hash >> 32;; hash++) {
        int32_t *slot = &index->slots[hash & index->mask];
        if (!*slot ||
            (index->any_case ? strcasecmp : strcmp)(name_at(index->names, *slot - 1), name) == 0)
            return slot;
    }
}

name_index index_names(const name_list *names, bool any_case) {
    int64_t size = 2;
    while (size < 2 * names->count) size *= 2;
    const name_index index = {names, any_case, NEW(int32_t, size), (uint64_t)size - 1};
    for (int64_t i = names->count; i-- > 0;) *slot_of(&index, name_at(names, i)) = (int32_t)i + 1;
    return index;
}

int64_t find_name(const name_index *index, const char *name) {
    return *slot_of(index, name) - 1;
}

void make_names_unique(name_list *names, const char *path) {
    const name_index index = index_names(names, false);
    int32_t *repeats = NEW(int32_t, names->count);
    name_list unique = {0};
    int64_t renamed = 0, example = 0;
    for (int64_t i = 0; i < names->count; i++) {
        const char *name = name_at(names, i);
        const int64_t first = find_name(&index, name);
        if (first == i) {
            push_name(&unique, name);
            continue;
        }
        for (bool taken = true; taken;) {
            const char *made = text("%s-%d", name, ++repeats[first]);
            taken = find_name(&index, made) >= 0;
            if (!taken) push_name(&unique, made);
            release(made);
        }
        if (!renamed++) example = i;
    }
    if (renamed)
        warn("%s: %" PRId64 " duplicate gene name(s) were made unique, such as %s to %s", path,
             renamed, name_at(names, example), name_at(&unique, example));
    *names = unique;
}
