// Preloaded into a program, gives ONNX Runtime's CPU build CUDA and TensorRT providers that print what they are given.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi* real_api;
static OrtApi api;

static OrtStatus* create_options(void** options) {
    *options = &api;
    return NULL;
}

static OrtStatus* update_options(void* options, const char* const* keys, const char* const* values, size_t count) {
    for (size_t index = 0; index < count; ++index) fprintf(stderr, "%s=%s\n", keys[index], values[index]);
    return NULL;
}

static OrtStatus* accept_call(void) { return NULL; }

static OrtStatus* create_memory_info(const char* name, OrtAllocatorType type, int id, OrtMemType memory_type,
                                     OrtMemoryInfo** info) {
    fprintf(stderr, "memory=%s\n", name);
    return real_api->CreateMemoryInfo("Cpu", type, id, memory_type, info);
}

static const OrtApi* get_api(uint32_t version) { return &api; }

const OrtApiBase* OrtGetApiBase(void) {
    static const OrtApiBase base = {get_api};
    real_api = ((const OrtApiBase* (*)(void))dlsym(RTLD_NEXT, "OrtGetApiBase"))()->GetApi(ORT_API_VERSION);
    api = *real_api;
    api.CreateCUDAProviderOptions = (void*)create_options;
    api.UpdateCUDAProviderOptions = (void*)update_options;
    api.ReleaseCUDAProviderOptions = (void*)accept_call;
    api.SessionOptionsAppendExecutionProvider_CUDA_V2 = (void*)accept_call;
    api.CreateTensorRTProviderOptions = (void*)create_options;
    api.UpdateTensorRTProviderOptions = (void*)update_options;
    api.ReleaseTensorRTProviderOptions = (void*)accept_call;
    api.SessionOptionsAppendExecutionProvider_TensorRT_V2 = (void*)accept_call;
    api.CreateMemoryInfo = create_memory_info;
    return &base;
}
