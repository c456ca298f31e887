# Inlines the quoted includes of one umbrella header of src/, each file once.
# Declarations (api.h) go into gpuk.h alone, which gpuk_kernels.cuh includes.
function join(path,    file, line, name, read) {
    file = "src/" path
    while ((read = getline line < file) > 0) {
        if (line !~ /^#include "/ || line == "#include \"gpuk.h\"") {
            print line
            continue
        }
        name = line
        gsub(/^#include "|".*$/, "", name)
        if (name in joined || (umbrella != "gpuk.h" && name ~ /api\.h$/)) continue
        joined[name] = 1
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
