/* The Vulkan objects that a program brings to gpuk. Once one is open, a failure ends the program.
 */
#ifndef EXAMPLES_VULKAN_HOST_H
#define EXAMPLES_VULKAN_HOST_H

#include "gpuk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct vulkan_host {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
} vulkan_host;

typedef struct vulkan_buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
    void *mapped; /* If the host can see it. */
} vulkan_buffer;

static inline void vulkan_or_exit(VkResult result) {
    if (result == VK_SUCCESS) return;
    fprintf(stderr, "Vulkan failed with error %d\n", result);
    exit(1);
}

/* `instance` may name layers and extensions. */
static inline gpuk_status vulkan_open(vulkan_host *host, VkInstanceCreateInfo instance) {
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_1};
    instance.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO;
    instance.pApplicationInfo = &application;
    const VkResult result = vkCreateInstance(&instance, NULL, &host->instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return (gpuk_status){.code = GPUK_NO_DEVICE, .message = "no Vulkan driver is installed"};
    vulkan_or_exit(result);
    uint32_t family;
    const gpuk_status status = gpuk_vulkan_find_device(host->instance, &host->physical, &family);
    if (status.code != GPUK_OK) return status;
    vkGetPhysicalDeviceProperties(host->physical, &host->properties);

    const float priority = 1;
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
    const VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue};
    vulkan_or_exit(vkCreateDevice(host->physical, &device, NULL, &host->device));
    vkGetDeviceQueue(host->device, family, 0, &host->queue);
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = family};
    vulkan_or_exit(vkCreateCommandPool(host->device, &pool, NULL, &host->pool));
    const VkCommandBufferAllocateInfo commands = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = host->pool,
        .commandBufferCount = 1};
    vulkan_or_exit(vkAllocateCommandBuffers(host->device, &commands, &host->commands));
    return status;
}

static inline void vulkan_begin(const vulkan_host *host) {
    const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    vulkan_or_exit(vkResetCommandPool(host->device, host->pool, 0));
    vulkan_or_exit(vkBeginCommandBuffer(host->commands, &begin));
}

/* Runs what was recorded since vulkan_begin, and waits. */
static inline void vulkan_run(const vulkan_host *host) {
    const VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                 .commandBufferCount = 1,
                                 .pCommandBuffers = &host->commands};
    vulkan_or_exit(vkEndCommandBuffer(host->commands));
    vulkan_or_exit(vkQueueSubmit(host->queue, 1, &submit, VK_NULL_HANDLE));
    vulkan_or_exit(vkQueueWaitIdle(host->queue));
}

/* The first of the `allowed` memory types with these properties, or -1. */
static inline int vulkan_memory_type(const vulkan_host *host, uint32_t allowed,
                                     VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(host->physical, &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (memory.memoryTypes[i].propertyFlags & wanted) == wanted)
            return (int)i;
    return -1;
}

/* In the device's own memory, or else `mapped`, and cached if that can be had. */
static inline vulkan_buffer vulkan_allocate(const vulkan_host *host, size_t bytes, bool mapped) {
    const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = bytes + !bytes,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    vulkan_buffer made = {0};
    VkMemoryRequirements needs;
    vulkan_or_exit(vkCreateBuffer(host->device, &buffer, NULL, &made.buffer));
    vkGetBufferMemoryRequirements(host->device, made.buffer, &needs);
    const VkMemoryPropertyFlags visible =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    int type = vulkan_memory_type(host, needs.memoryTypeBits,
                                  mapped ? visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                         : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    if (type < 0) type = vulkan_memory_type(host, needs.memoryTypeBits, visible);
    const VkMemoryAllocateInfo memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                         .allocationSize = needs.size,
                                         .memoryTypeIndex = (uint32_t)type};
    vulkan_or_exit(vkAllocateMemory(host->device, &memory, NULL, &made.memory));
    vulkan_or_exit(vkBindBufferMemory(host->device, made.buffer, made.memory, 0));
    if (mapped)
        vulkan_or_exit(vkMapMemory(host->device, made.memory, 0, VK_WHOLE_SIZE, 0, &made.mapped));
    return made;
}

static inline void vulkan_free(const vulkan_host *host, vulkan_buffer buffer) {
    vkDestroyBuffer(host->device, buffer.buffer, NULL);
    vkFreeMemory(host->device, buffer.memory, NULL);
}

/* A copy of `data` in the device's own memory. */
static inline vulkan_buffer vulkan_upload(const vulkan_host *host, const void *data, size_t bytes) {
    const vulkan_buffer buffer = vulkan_allocate(host, bytes, false);
    if (bytes == 0) return buffer;
    const vulkan_buffer staging = vulkan_allocate(host, bytes, true);
    memcpy(staging.mapped, data, bytes);
    vulkan_begin(host);
    vkCmdCopyBuffer(host->commands, staging.buffer, buffer.buffer, 1,
                    &(VkBufferCopy){.size = bytes});
    vulkan_run(host);
    vulkan_free(host, staging);
    return buffer;
}

/* Records a copy into a mapped buffer, which the host may read after vulkan_run. */
static inline void vulkan_copy_for_host(const vulkan_host *host, vulkan_buffer from,
                                        vulkan_buffer to, size_t bytes) {
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                     .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    vkCmdCopyBuffer(host->commands, from.buffer, to.buffer, 1, &(VkBufferCopy){.size = bytes});
    vkCmdPipelineBarrier(host->commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &barrier, 0, NULL, 0, NULL);
}

static inline void vulkan_close(const vulkan_host *host) {
    vkDestroyCommandPool(host->device, host->pool, NULL);
    vkDestroyDevice(host->device, NULL);
    vkDestroyInstance(host->instance, NULL);
}

#endif
