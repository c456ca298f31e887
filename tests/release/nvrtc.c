/* usage: nvrtc FILE.cu    Compiles a kernel set as CuPy or Julia would, and prints its PTX. */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static char source[1 << 16];
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!file || fread(source, 1, sizeof source - 1, file) == 0) abort();
    fclose(file);
    nvrtcProgram program;
    if (nvrtcCreateProgram(&program, source, argv[1], 0, NULL, NULL) != NVRTC_SUCCESS) abort();
    const char *options[] = {"-I.", "-arch=compute_80"};
    const int failed = nvrtcCompileProgram(program, 2, options) != NVRTC_SUCCESS;
    size_t size = 0;
    (failed ? nvrtcGetProgramLogSize : nvrtcGetPTXSize)(program, &size);
    char *text = malloc(size);
    (failed ? nvrtcGetProgramLog : nvrtcGetPTX)(program, text);
    fputs(text, failed ? stderr : stdout);
    free(text);
    return failed;
}
