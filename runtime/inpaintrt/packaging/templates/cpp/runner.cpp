#include "runner.h"

#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <map>
#include <stdexcept>
#include <vector>

#include "image_io.h"

using Shape = std::vector<int64_t>;

std::string format_size(int width, int height) { return std::to_string(width) + "x" + std::to_string(height); }

static void append_cuda_provider(Ort::SessionOptions& options, const std::string& model) {
    // The serialized metadata entry, since a session has metadata only after its providers are chosen.
    const bool is_fp32 = model.rfind("\012\011precision\022\004fp32") != std::string::npos;
    // Without TF32, cuDNN selects no tensor core, so only an FP32 graph turns it off.
    const char* keys[] = {"cudnn_conv_algo_search", "use_tf32"};
    const char* values[] = {"HEURISTIC", is_fp32 ? "0" : "1"};
    const OrtApi& api = Ort::GetApi();
    OrtCUDAProviderOptionsV2* cuda;
    Ort::ThrowOnError(api.CreateCUDAProviderOptions(&cuda));
    const std::shared_ptr<OrtCUDAProviderOptionsV2> owner(cuda, api.ReleaseCUDAProviderOptions);
    Ort::ThrowOnError(api.UpdateCUDAProviderOptions(cuda, keys, values, std::size(keys)));
    options.AppendExecutionProvider_CUDA_V2(*cuda);
}

// trt_fp16_enable stays off: the network is then strongly typed, and keeps the graph's FP32 sections.
static void append_tensorrt_provider(Ort::SessionOptions& options, const std::string& cache_directory) {
    const char* keys[] = {"trt_engine_cache_enable", "trt_engine_cache_path"};
    const char* values[] = {"1", cache_directory.c_str()};
    const OrtApi& api = Ort::GetApi();
    OrtTensorRTProviderOptionsV2* tensorrt;
    Ort::ThrowOnError(api.CreateTensorRTProviderOptions(&tensorrt));
    const std::shared_ptr<OrtTensorRTProviderOptionsV2> owner(tensorrt, api.ReleaseTensorRTProviderOptions);
    Ort::ThrowOnError(api.UpdateTensorRTProviderOptions(tensorrt, keys, values, std::size(keys)));
    options.AppendExecutionProvider_TensorRT_V2(*tensorrt);
}

static Ort::Session create_session(Ort::Env& environment, const std::string& model_path, Provider provider) {
    environment.DisableTelemetryEvents();
    const std::string model = read_file(model_path);
    Ort::SessionOptions options;
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");  // a decoder and an encoder share the cores
    try {
        // ONNX Runtime's own cache key omits the weights, so the directory is named after the file's contents.
        if (provider == Provider::tensorrt)
            append_tensorrt_provider(options, model_path + ".cache-" + std::to_string(std::hash<std::string>{}(model)));
        if (provider != Provider::cpu) append_cuda_provider(options, model);
    } catch (const Ort::Exception& error) {
        throw std::runtime_error(std::string("the ") + (provider == Provider::cuda ? "cuda" : "tensorrt") +
                                 " provider needs a GPU build of ONNX Runtime and its libraries: " + error.what());
    }
    try {
        return Ort::Session(environment, model.data(), model.size(), options);
    } catch (const Ort::Exception& error) {
        throw std::runtime_error("ONNX Runtime cannot load " + model_path + ": " + error.what());
    }
}

struct Runner::Session {
    Session(const std::string& path, Provider provider)
        : model_path(path),
          session(create_session(environment, path, provider)),
          device_allocator(session, Ort::MemoryInfo(provider == Provider::cpu ? "Cpu" : "Cuda", OrtArenaAllocator, 0,
                                                    OrtMemTypeDefault)) {}

    // Returns a tensor that shares the host memory of `frame`.
    Ort::Value wrap_frame(const uint8_t* frame) const {
        return Ort::Value::CreateTensor(host_allocator.GetInfo(), const_cast<uint8_t*>(frame),
                                        info.get_frame_byte_count(), frame_shape.data(), frame_shape.size());
    }

    // Members are destroyed in reverse order: the binding, tensors, their allocator, the session, the environment.
    const std::string model_path;
    Ort::Env environment{ORT_LOGGING_LEVEL_ERROR, "inpaint"};
    Ort::Session session;
    Ort::AllocatorWithDefaultOptions host_allocator;
    Ort::Allocator device_allocator;
    GraphInfo info;
    Shape frame_shape;
    Ort::Value zero_state{nullptr};                  // on the host
    Ort::Value state{nullptr}, next_state{nullptr};  // on the provider's device; swapped after each frame
    bool is_first_frame = true;
    Ort::IoBinding binding{session};
};

Runner::Runner(const std::string& model_path, Provider provider)
    : session_(std::make_unique<Session>(model_path, provider)) {
    Session& self = *session_;
    std::map<std::string, Ort::TypeInfo> inputs;
    for (size_t index = 0; index < self.session.GetInputCount(); ++index)
        inputs.emplace(self.session.GetInputNameAllocated(index, self.host_allocator).get(),
                       self.session.GetInputTypeInfo(index));

    Shape& shape = self.frame_shape;
    if (inputs.count("image")) shape = inputs.at("image").GetTensorTypeAndShapeInfo().GetShape();
    const bool is_nv12 = shape.size() == 3, is_rgb = shape.size() == 4 && shape[3] == 3;
    if (!(is_nv12 || is_rgb) || shape[0] != 1 || shape[1] < 0 || shape[2] < 0)
        throw std::runtime_error(model_path + " is not a frame graph: name the package's model.onnx");
    self.info = {int(shape[2]), int(is_nv12 ? shape[1] / 3 * 2 : shape[1]), is_nv12, inputs.count("mask") > 0,
                 inputs.count("state") > 0};
    if (!self.info.has_state) return;

    const auto state_type = inputs.at("state").GetTensorTypeAndShapeInfo();
    const auto allocate_state = [&, state_shape = state_type.GetShape()](OrtAllocator* allocator) {
        return Ort::Value::CreateTensor(allocator, state_shape.data(), state_shape.size(), state_type.GetElementType());
    };
    self.state = allocate_state(self.device_allocator);
    self.next_state = allocate_state(self.device_allocator);
    self.zero_state = allocate_state(self.host_allocator);
    const size_t element_size = state_type.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 ? 2 : 4;
    std::memset(self.zero_state.GetTensorMutableRawData(), 0, state_type.GetElementCount() * element_size);
}

Runner::~Runner() = default;

const GraphInfo& Runner::get_info() const { return session_->info; }

void Runner::set_mask(const uint8_t* mask) {
    Session& self = *session_;
    const int64_t shape[] = {1, self.info.height, self.info.width, 1};
    auto tensor = Ort::Value::CreateTensor<uint8_t>(self.host_allocator, shape, std::size(shape));
    std::memcpy(tensor.GetTensorMutableRawData(), mask, size_t(self.info.width) * self.info.height);
    self.binding.BindInput("mask", tensor);  // the binding keeps the tensor, or its copy on the GPU
    self.binding.SynchronizeInputs();
}

void Runner::load_mask(const std::string& mask_path) {
    const std::string& model_path = session_->model_path;
    const GraphInfo& info = get_info();
    if (!info.has_mask) {
        if (mask_path.empty()) return;
        throw std::runtime_error(model_path + " has a fixed mask, so it cannot use " + mask_path + ": give no mask");
    }
    if (mask_path.empty()) throw std::runtime_error(model_path + " needs a mask: name a PNG or JPEG file");
    const Image mask = read_mask(mask_path);
    if (mask.width != info.width || mask.height != info.height)
        throw std::runtime_error(mask_path + " is " + format_size(mask.width, mask.height) + ", but " + model_path +
                                 " takes " + format_size(info.width, info.height));
    set_mask(mask.pixels.data());
}

void Runner::fill_frame(const uint8_t* image, uint8_t* output) {
    Session& self = *session_;
    self.binding.BindInput("image", self.wrap_frame(image));  // on a GPU, binding a host tensor uploads it
    self.binding.BindOutput("output", self.wrap_frame(output));
    if (self.info.has_state) {
        self.binding.BindInput("state", self.is_first_frame ? self.zero_state : self.state);
        self.binding.BindOutput("next_state", self.next_state);
    }
    self.binding.SynchronizeInputs();
    self.session.Run(Ort::RunOptions{}, self.binding);
    self.binding.SynchronizeOutputs();
    std::swap(self.state, self.next_state);
    self.is_first_frame = false;
}

void Runner::reset_state() { session_->is_first_frame = true; }
