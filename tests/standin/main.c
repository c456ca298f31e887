/* Runs each test in a process of its own, as Criterion does. It skips those whose name contains
 * one of its arguments, and names the slow ones. */
#include "criterion/criterion.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    const char *name;
    void (*run)(void);
} tests[512];
static int count;

void standin_add(const char *name, void (*test)(void)) {
    tests[count].name = name;
    tests[count++].run = test;
}

int main(int argc, char **argv) {
    int failed = 0, skipped = 0;
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            for (int word = 1; word < argc; word++)
                if (strstr(tests[i].name, argv[word])) cr_skip_test("too large here");
            tests[i].run();
            return 0;
        }
        int status = -1;
        struct rusage usage = {0};
        wait3(&status, 0, &usage);
        if (usage.ru_utime.tv_sec >= 2)
            printf("%s took %d s\n", tests[i].name, (int)usage.ru_utime.tv_sec);
        fflush(stdout); /* Or the next child would print it again. */
        const int was_skipped = WIFEXITED(status) && WEXITSTATUS(status) == STANDIN_SKIPPED;
        if (status != 0)
            fprintf(stderr, " (%s %s)\n", was_skipped ? "skipped" : "FAILED", tests[i].name);
        *(was_skipped ? &skipped : &failed) += status != 0;
    }
    printf("%d passed, %d failed, %d skipped\n", count - failed - skipped, failed, skipped);
    return failed != 0 || count == skipped;
}
