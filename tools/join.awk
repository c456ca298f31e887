# Inlines the quoted includes of one umbrella header of src/, each file once.
# A switch can leave a family out, so a core file that the umbrella has not included comes once for
# each family that needs it.
# Declarations (api.h) go into gpuk.h alone, which gpuk_kernels.cuh includes, unless they are such a
# core file.
function join(path,    file, line, name, read) {
    file = "src/" path
    while ((read = getline line < file) > 0) {
        if (line !~ /^#include "/ || line == "#include \"gpuk.h\"") {
            print line
            continue
        }
        name = line
        gsub(/^#include "|".*$/, "", name)
        if (path == umbrella) family = substr(name, 1, index(name, "/") - 1)
        if (("core", name) in joined || (family, name) in joined) continue
        if (umbrella != "gpuk.h" && name ~ /api\.h$/ && name !~ /^core\/.+_api/) continue
        joined[family, name] = 1
        print "/* ======== src/" name " ======== */"
        join(name)
    }
    if (read < 0) {
        print "cannot read " file > "/dev/stderr"
        exit 1
    }
    close(file)
}

BEGIN {
    print "/* Joined from src/ by `make join`: edit it there. */"
    join(umbrella)
}
