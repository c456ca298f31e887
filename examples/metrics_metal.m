/* The metrics example on Metal, in floats and without ranking. It has not run on Apple hardware.
 * clang -O2 -fobjc-arc -I. examples/metrics_metal.m -framework Metal -framework Foundation */
#define GPUK_IMPLEMENTATION
#define GPUK_WITH_METAL
#include "gpuk.h"

#include "metrics_io.h"

#import <Metal/Metal.h>

static void made_or_exit(id object, NSError *error) {
    if (object) return;
    fprintf(stderr, "Metal failed: %s\n",
            error ? error.localizedDescription.UTF8String : "no device or no memory");
    exit(1);
}

static id<MTLComputePipelineState> make_pipeline(id<MTLDevice> device, gpuk_shader_kernel kernel) {
    NSError *error = nil;
    MTLCompileOptions *options = [MTLCompileOptions new];
    options.fastMathEnabled = NO; /* From macOS 15, this is mathMode = MTLMathModeSafe. */
    id<MTLLibrary> library = [device newLibraryWithSource:@(gpuk_metal_source())
                                                  options:options
                                                    error:&error];
    made_or_exit(library, error);
    id<MTLFunction> function = [library newFunctionWithName:@(gpuk_shader_kernel_name(kernel))];
    id<MTLComputePipelineState> pipeline = [device newComputePipelineStateWithFunction:function
                                                                                 error:&error];
    made_or_exit(pipeline, error);
    return pipeline;
}

static id<MTLBuffer> upload_column(id<MTLDevice> device, const table *samples, int column) {
    float *values = float_column(samples, column);
    id<MTLBuffer> buffer = [device newBufferWithBytes:values
                                               length:(NSUInteger)samples->rows * sizeof *values
                                              options:MTLResourceStorageModeShared];
    made_or_exit(buffer, nil);
    free(values);
    return buffer;
}

int main(int argc, char **argv) {
    table samples;
    const bool classes = read_samples(argc, argv, &samples);
    @autoreleasepool {
        id<MTLDevice> device = MTLCopyAllDevices().firstObject;
        made_or_exit(device, nil);
        id<MTLComputePipelineState> pipeline =
            make_pipeline(device, classes ? GPUK_SHADER_CONFUSION : GPUK_SHADER_REGRESSION);
        const gpuk_shader_limits limits = {.threads =
                                               (int64_t)pipeline.maxTotalThreadsPerThreadgroup};
        const gpuk_shader_plan plan = plan_for(&samples, classes, limits);
        id<MTLBuffer> labels = upload_column(device, &samples, LABELS);
        id<MTLBuffer> parts = [device newBufferWithLength:plan.parts_bytes
                                                  options:MTLResourceStorageModeShared];
        made_or_exit(parts, nil);
        id<MTLBuffer> buffers[] = {upload_column(device, &samples, PREDICTIONS), labels, labels,
                                   parts};

        id<MTLCommandBuffer> commands = [[device newCommandQueue] commandBuffer];
        id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
        [encoder setComputePipelineState:pipeline];
        for (int64_t index = 0; index < plan.launches; index++) {
            const gpuk_shader_launch launch = gpuk_shader_launch_at(&plan, index);
            for (NSUInteger i = 0; i < 4; i++)
                [encoder setBuffer:buffers[i] offset:launch.offsets[i] atIndex:i];
            [encoder setBytes:&launch.constants length:sizeof launch.constants atIndex:4];
            [encoder dispatchThreadgroups:MTLSizeMake(launch.groups, 1, 1)
                    threadsPerThreadgroup:MTLSizeMake(plan.threads, 1, 1)];
        }
        [encoder endEncoding];
        [commands commit];
        [commands waitUntilCompleted];
        made_or_exit(commands.error ? nil : commands, commands.error);
        print_parts(&plan, parts.contents);
    }
    table_free(&samples);
    return 0;
}
