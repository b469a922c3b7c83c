// A Triton backend with implicit state, which the Python backend lacks: output = image + state, next_state = state + 1.
// NVIDIA's wheel has no headers, so the functions of tritonbackend.h are declared here. Each returns an error or NULL.
#include <stdint.h>
#include <stdlib.h>

enum { TYPE_UINT8 = 2, TYPE_FP32 = 11, RESPONSE_COMPLETE_FINAL = 1, REQUEST_RELEASE_ALL = 1 };

void *TRITONBACKEND_RequestInput(void*, const char*, void**),
    *TRITONBACKEND_InputProperties(void*, const char**, int*, const int64_t**, uint32_t*, uint64_t*, uint32_t*),
    *TRITONBACKEND_InputBuffer(void*, uint32_t, void*, uint64_t*, int*, int64_t*),
    *TRITONBACKEND_ResponseNew(void**, void*),
    *TRITONBACKEND_ResponseOutput(void*, void**, const char*, int, const int64_t*, uint32_t),
    *TRITONBACKEND_OutputBuffer(void*, void*, uint64_t, int*, int64_t*),
    *TRITONBACKEND_StateNew(void**, void*, const char*, int, const int64_t*, uint32_t),
    *TRITONBACKEND_StateBuffer(void*, void*, uint64_t, int*, int64_t*), *TRITONBACKEND_StateUpdate(void*),
    *TRITONBACKEND_ResponseSend(void*, uint32_t, void*), *TRITONBACKEND_RequestRelease(void*, uint32_t);

#define CHECK(call) if (call) abort()

typedef struct {
    const int64_t* shape;
    uint32_t rank;
    uint64_t byte_count;
    void* data;
} Tensor;

static int memory_type;  // the CPU
static int64_t memory_id;

static Tensor get_input(void* request, const char* name) {
    Tensor tensor;
    void* input;
    CHECK(TRITONBACKEND_RequestInput(request, name, &input));
    CHECK(TRITONBACKEND_InputProperties(input, NULL, NULL, &tensor.shape, &tensor.rank, NULL, NULL));
    CHECK(TRITONBACKEND_InputBuffer(input, 0, &tensor.data, &tensor.byte_count, &memory_type, &memory_id));
    return tensor;
}

void* TRITONBACKEND_ModelInstanceExecute(void* instance, void** requests, uint32_t request_count) {
    CHECK(request_count != 1);
    const Tensor image = get_input(*requests, "image"), state = get_input(*requests, "state");
    CHECK(state.byte_count != image.byte_count * sizeof(float));
    void *response, *output, *next_state;
    uint8_t* pixels;
    float* next_values;
    CHECK(TRITONBACKEND_ResponseNew(&response, *requests));
    CHECK(TRITONBACKEND_ResponseOutput(response, &output, "output", TYPE_UINT8, image.shape, image.rank));
    CHECK(TRITONBACKEND_OutputBuffer(output, &pixels, image.byte_count, &memory_type, &memory_id));
    CHECK(TRITONBACKEND_StateNew(&next_state, *requests, "next_state", TYPE_FP32, state.shape, state.rank));
    CHECK(TRITONBACKEND_StateBuffer(next_state, &next_values, state.byte_count, &memory_type, &memory_id));
    for (uint64_t index = 0; index < image.byte_count; ++index) {
        pixels[index] = ((uint8_t*)image.data)[index] + (int)((float*)state.data)[index];
        next_values[index] = ((float*)state.data)[index] + 1;
    }
    CHECK(TRITONBACKEND_StateUpdate(next_state));
    CHECK(TRITONBACKEND_ResponseSend(response, RESPONSE_COMPLETE_FINAL, NULL));
    return TRITONBACKEND_RequestRelease(*requests, REQUEST_RELEASE_ALL);
}
