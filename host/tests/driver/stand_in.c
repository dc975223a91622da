// A stand-in for libcuda, with one GPU whose memory is the host's and whose kernels do nothing. It
// notes what it is asked, and like the real one it gives a destroyed stream's handle to the next.
//
// STAND_IN_FAILURE=cuInit=46 makes that function return that status, and STAND_IN_VERSION sets the
// version of CUDA. Built with -DNO_STREAM_IDS, it lacks a function, as drivers before 525 do.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What the tests read. They take turns, so nothing is locked.
struct {
    uint64_t workspace;  // of the latest launch
    uint64_t launches, allocations, frees, default_stream_uses, event_waits, event_records;
    uint64_t uploaded[256];  // how often each byte was
} notes;

static int failure(const char *function) {
    const char *text = getenv("STAND_IN_FAILURE");
    size_t length = strlen(function);
    return text && !strncmp(text, function, length) && text[length] == '=' ? atoi(text + length + 1) : 0;
}

#define DOES(name, parameters, ...)                   \
    int name parameters {                             \
        if (failure(#name)) return failure(#name);    \
        __VA_ARGS__;                                  \
        return 0;                                     \
    }

int cuGetErrorName(int status, const char **name) {
    *name = status == 999 ? "CUDA_ERROR_UNKNOWN" : status == 950 ? "CUDA_ERROR_OF_THE_FUTURE" : NULL;
    return !*name;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == 999 ? "unknown error" : status == 950 ? "something new went wrong" : NULL;
    return !*text;
}

static __thread void *current;

DOES(cuInit, (unsigned flags))
DOES(cuDriverGetVersion, (int *version), *version = atoi(getenv("STAND_IN_VERSION") ?: "13000"))
DOES(cuDeviceGetCount, (int *count), *count = 1)
DOES(cuDeviceGet, (int *device, int ordinal), *device = ordinal)
DOES(cuDeviceGetName, (char *name, int length, int device), snprintf(name, length, "Stand-in"))
DOES(cuDeviceGetAttribute, (int *value, int attribute, int device),
     *value = attribute == 75 ? 9 : attribute == 16 ? 132 : attribute == 81 ? 228 << 10 : 0)
DOES(cuDeviceTotalMem_v2, (size_t *bytes, int device), *bytes = 1ul << 33)
DOES(cuMemGetInfo_v2, (size_t *free, size_t *total), *free = *total = 1ul << 33)
DOES(cuDevicePrimaryCtxRetain, (void **context, int device), *context = &notes)
DOES(cuDevicePrimaryCtxRelease_v2, (int device))
DOES(cuCtxDestroy_v2, (void))
DOES(cuCtxGetCurrent, (void **context), *context = current)
DOES(cuCtxSetCurrent, (void *context), current = context)
DOES(cuModuleLoadDataEx, (void **module), *module = &notes)
DOES(cuModuleGetFunction, (void **function), *function = &notes)
DOES(cuFuncSetAttribute, (void))

// Graphs hold user objects.
struct object { void *pointer; void (*destroy)(void *); struct object *next; };
struct graph { uint64_t id; struct object *objects; };
struct stream { uint64_t id; struct graph *capture; };

static struct stream streams[64];
static uint64_t last_id;

static void use(struct stream *stream) { notes.default_stream_uses += (uintptr_t)stream <= 1; }

DOES(cuStreamCreateWithPriority, (struct stream **stream),
     for (*stream = streams; (*stream)->id; ++*stream) {}
     (*stream)->id = ++last_id)
DOES(cuStreamCreate, (struct stream **stream), cuStreamCreateWithPriority(stream))
DOES(cuStreamDestroy_v2, (struct stream *stream), stream->id = 0)
DOES(cuStreamSynchronize, (struct stream *stream), use(stream))
#ifndef NO_STREAM_IDS
DOES(cuStreamGetId, (struct stream *stream, uint64_t *id), *id = (uintptr_t)stream <= 1 ? 0 : stream->id)
#endif
DOES(cuStreamBeginCapture_v2, (struct stream *stream),
     stream->capture = calloc(1, sizeof(struct graph)); stream->capture->id = ++last_id)
DOES(cuStreamEndCapture, (struct stream *stream, struct graph **graph),
     *graph = stream->capture; stream->capture = NULL)
DOES(cuStreamGetCaptureInfo_v2, (struct stream *stream, int *status, uint64_t *id, struct graph **graph),
     if ((*status = !!stream->capture)) *id = (*graph = stream->capture)->id)
DOES(cuThreadExchangeStreamCaptureMode, (void))
DOES(cuUserObjectCreate, (struct object **object, void *pointer, void (*destroy)(void *)),
     *object = malloc(sizeof **object); **object = (struct object){pointer, destroy})
DOES(cuGraphRetainUserObject, (struct graph *graph, struct object *object),
     object->next = graph->objects; graph->objects = object)
DOES(cuGraphDestroy, (struct graph *graph),
     for (struct object *object = graph->objects; object; object = object->next) object->destroy(object->pointer))

DOES(cuEventCreate, (void **event), *event = &notes)
DOES(cuEventDestroy_v2, (void))
DOES(cuEventSynchronize, (void))
DOES(cuEventRecord, (void), notes.event_records++)
DOES(cuStreamWaitEvent, (void), notes.event_waits++)

// No address is given out twice. A workspace is known by being cleared.
static uint64_t workspaces[4096], workspace_count;

DOES(cuMemAlloc_v2, (void **address, size_t bytes), *address = calloc(1, bytes); notes.allocations++)
DOES(cuMemFree_v2, (void), notes.frees++)
DOES(cuMemAllocHost_v2, (void **pointer, size_t bytes), *pointer = malloc(bytes))
DOES(cuMemsetD8Async, (uint64_t to, char value, size_t count, struct stream *stream),
     use(stream); workspaces[workspace_count++ % 4096] = to)
DOES(cuMemsetD8_v2, (uint64_t to), cuMemsetD8Async(to, 0, 0, NULL))
DOES(cuMemcpyHtoDAsync_v2, (void *to, unsigned char *from, size_t bytes, struct stream *stream),
     use(stream); while (bytes--) notes.uploaded[from[bytes]]++)
DOES(cuMemcpyDtoHAsync_v2, (void *to, void *from, size_t bytes, struct stream *stream),
     use(stream); memcpy(to, from, bytes))
DOES(cuMemcpyDtoH_v2, (void *to, void *from, size_t bytes), cuMemcpyDtoHAsync_v2(to, from, bytes, NULL))

// Every kernel's parameters have the workspace's address among their first 32 words.
DOES(cuLaunchKernel,
     (void *function, int x, int y, int z, int block_x, int block_y, int block_z, int shared,
      struct stream *stream, uint64_t **parameters),
     use(stream); notes.launches++; notes.workspace = 0;
     for (int word = 0; word < 32 && !notes.workspace; word++)
         for (int index = 0; index < 4096; index++)
             if (workspaces[index] && (*parameters)[word] == workspaces[index]) notes.workspace = workspaces[index])
