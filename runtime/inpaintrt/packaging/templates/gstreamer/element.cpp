// The GStreamer element `inpaint`: a video filter that passes each frame through a Runner.
#include <gst/video/gstvideofilter.h>

#include <cstring>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "runner.h"

struct Properties {
    std::string model_path, mask_path;
    Provider provider = Provider::cpu;
};

// What exists between start and stop. Only the streaming thread uses it.
struct Stream {
    explicit Stream(const Properties& properties)
        : runner(properties.model_path, properties.provider),
          mask_path(properties.mask_path),
          image(runner.get_info().get_frame_byte_count()),
          output(image.size()) {
        runner.load_mask(mask_path);
    }

    Runner runner;
    std::string mask_path;               // of the mask that `runner` has
    std::vector<uint8_t> image, output;  // without row padding
};

struct Members {
    std::mutex mutex;  // guards `properties` and `graph_caps`
    Properties properties;
    std::shared_ptr<GstCaps> graph_caps;
    std::unique_ptr<Stream> stream;
};

struct GstInpaint {
    GstVideoFilter parent;
    Members* members;
};

struct GstInpaintClass {
    GstVideoFilterClass parent;
};

G_DEFINE_TYPE(GstInpaint, gst_inpaint, GST_TYPE_VIDEO_FILTER)

enum { PROPERTY_MODEL = 1, PROPERTY_MASK, PROPERTY_PROVIDER };

static Members& get_members(gpointer element) { return *static_cast<GstInpaint*>(element)->members; }

static Properties copy_properties(Members& members) {
    const std::lock_guard lock(members.mutex);
    return members.properties;
}

static void set_property(GObject* element, guint id, const GValue* value, GParamSpec*) {
    Members& members = get_members(element);
    const std::lock_guard lock(members.mutex);
    if (id == PROPERTY_PROVIDER) {
        members.properties.provider = Provider(g_value_get_enum(value));
    } else {
        const char* path = g_value_get_string(value);
        (id == PROPERTY_MODEL ? members.properties.model_path : members.properties.mask_path) = path ? path : "";
    }
}

static void get_property(GObject* element, guint id, GValue* value, GParamSpec*) {
    const Properties properties = copy_properties(get_members(element));
    if (id == PROPERTY_PROVIDER) g_value_set_enum(value, int(properties.provider));
    else g_value_set_string(value, (id == PROPERTY_MODEL ? properties.model_path : properties.mask_path).c_str());
}

static const char* get_format_name(const GraphInfo& graph) { return graph.is_nv12 ? "NV12" : "RGB"; }

static gboolean start_stream(GstBaseTransform* element) {
    Members& members = get_members(element);
    try {
        const Properties properties = copy_properties(members);
        if (properties.model_path.empty()) throw std::runtime_error("the model property must name an ONNX file");
        members.stream = std::make_unique<Stream>(properties);
    } catch (const std::exception& error) {
        GST_ELEMENT_ERROR(element, RESOURCE, SETTINGS, ("%s", error.what()), (nullptr));
        return FALSE;
    }
    const GraphInfo& graph = members.stream->runner.get_info();
    const std::lock_guard lock(members.mutex);
    members.graph_caps.reset(
        gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING, get_format_name(graph), "width", G_TYPE_INT,
                            graph.width, "height", G_TYPE_INT, graph.height, "interlace-mode", G_TYPE_STRING,
                            "progressive", nullptr),
        gst_caps_unref);
    return TRUE;
}

static gboolean stop_stream(GstBaseTransform* element) {
    Members& members = get_members(element);
    members.stream.reset();
    const std::lock_guard lock(members.mutex);
    members.graph_caps.reset();
    return TRUE;
}

// To a neighbour that offers the graph's caps among others, as videoconvert and videoscale do, answers with only those.
// Every other answer stays wide, so that unsuitable caps reach check_caps, whose error says more than "not negotiated".
static gboolean answer_query(GstBaseTransform* element, GstPadDirection direction, GstQuery* query) {
    if (!GST_BASE_TRANSFORM_CLASS(gst_inpaint_parent_class)->query(element, direction, query)) return FALSE;
    Members& members = get_members(element);
    const std::lock_guard lock(members.mutex);
    if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS && members.graph_caps) {
        GstCaps *filter, *result;
        gst_query_parse_caps(query, &filter);
        gst_query_parse_caps_result(query, &result);
        g_autoptr(GstCaps) answer = gst_caps_intersect_full(result, members.graph_caps.get(), GST_CAPS_INTERSECT_FIRST);
        const bool lists_formats =
            filter && gst_caps_get_size(filter) && gst_structure_has_field(gst_caps_get_structure(filter, 0), "format");
        if (!lists_formats || gst_caps_is_empty(answer)) answer = gst_caps_merge(answer, gst_caps_ref(result));
        gst_query_set_caps_result(query, answer);
    }
    return TRUE;
}

static gboolean accept_caps(GstBaseTransform* element, GstPadDirection, GstCaps* caps) {
    g_autoptr(GstCaps) template_caps = gst_pad_get_pad_template_caps(element->sinkpad);
    return gst_caps_can_intersect(caps, template_caps);
}

static gboolean check_caps(GstVideoFilter* element, GstCaps*, GstVideoInfo* video, GstCaps*, GstVideoInfo*) {
    const GraphInfo& graph = get_members(element).stream->runner.get_info();
    const char* remedy = nullptr;
    if (video->width != graph.width || video->height != graph.height)
        remedy = "package a graph of this size, or add videoscale";
    else if (std::strcmp(GST_VIDEO_INFO_NAME(video), get_format_name(graph)))
        remedy = "add videoconvert before and after this element";
    else if (GST_VIDEO_INFO_IS_INTERLACED(video))
        remedy = "add deinterlace before this element";
    else
        return TRUE;
    GST_ELEMENT_ERROR(element, CORE, NEGOTIATION,
                      ("the frames are %s%dx%d %s, but the model takes progressive %dx%d %s: %s",
                       GST_VIDEO_INFO_IS_INTERLACED(video) ? "interlaced " : "", video->width, video->height,
                       GST_VIDEO_INFO_NAME(video), graph.width, graph.height, get_format_name(graph), remedy),
                      (nullptr));
    return FALSE;
}

// Every seek, flushing or not, and every new stream begins with a segment event.
static gboolean handle_sink_event(GstBaseTransform* element, GstEvent* event) {
    if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) get_members(element).stream->runner.reset_state();
    return GST_BASE_TRANSFORM_CLASS(gst_inpaint_parent_class)->sink_event(element, event);
}

// Calls `copy(row of frame, row of packed, byte count)` for each row of each plane, at the frame's own strides.
template <typename Copy>
static void for_each_row(GstVideoFrame* frame, uint8_t* packed, Copy copy) {
    for (guint plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(frame); ++plane) {
        // In RGB and NV12, component `plane` lies in plane `plane`.
        const size_t byte_count = GST_VIDEO_FRAME_COMP_WIDTH(frame, plane) * GST_VIDEO_FRAME_COMP_PSTRIDE(frame, plane);
        auto row = static_cast<uint8_t*>(GST_VIDEO_FRAME_PLANE_DATA(frame, plane));
        for (int y = 0; y < GST_VIDEO_FRAME_COMP_HEIGHT(frame, plane); ++y) {
            copy(row, packed, byte_count);
            row += GST_VIDEO_FRAME_PLANE_STRIDE(frame, plane);
            packed += byte_count;
        }
    }
}

static GstFlowReturn transform_frame(GstVideoFilter* element, GstVideoFrame* input, GstVideoFrame* output) {
    Members& members = get_members(element);
    Stream& stream = *members.stream;
    try {
        if (const std::string mask_path = copy_properties(members).mask_path; mask_path != stream.mask_path) {
            stream.runner.load_mask(mask_path);
            stream.mask_path = mask_path;
        }
        for_each_row(input, stream.image.data(), [](auto row, auto packed, size_t n) { std::memcpy(packed, row, n); });
        stream.runner.fill_frame(stream.image.data(), stream.output.data());
        for_each_row(output, stream.output.data(), std::memcpy);
    } catch (const std::exception& error) {
        GST_ELEMENT_ERROR(element, STREAM, FAILED, ("%s", error.what()), (nullptr));
        return GST_FLOW_ERROR;
    }
    return GST_FLOW_OK;
}

static void gst_inpaint_init(GstInpaint* element) { element->members = new Members; }

static void finalize_element(GObject* element) {
    delete &get_members(element);
    G_OBJECT_CLASS(gst_inpaint_parent_class)->finalize(element);
}

static void install_properties(GObjectClass* object_class) {
    static const GEnumValue providers[] = {{int(Provider::cpu), "CPU", "cpu"},
                                           {int(Provider::cuda), "CUDA", "cuda"},
                                           {int(Provider::tensorrt), "TensorRT", "tensorrt"},
                                           {}};
    const auto when_stopped = GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
    const auto at_any_time = GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);
    g_object_class_install_property(
        object_class, PROPERTY_MODEL,
        g_param_spec_string("model", "Model", "A frame, fixed-mask or stream graph's ONNX file", "", when_stopped));
    g_object_class_install_property(
        object_class, PROPERTY_MASK,
        g_param_spec_string("mask", "Mask", "A PNG or JPEG file that is white in the hole; none for a fixed-mask graph",
                            "", at_any_time));
    g_object_class_install_property(
        object_class, PROPERTY_PROVIDER,
        g_param_spec_enum("provider", "Provider", "ONNX Runtime's execution provider",
                          g_enum_register_static("GstInpaintProvider", providers), int(Provider::cpu), when_stopped));
}

static void gst_inpaint_class_init(GstInpaintClass* klass) {
    GObjectClass* object_class = G_OBJECT_CLASS(klass);
    object_class->set_property = set_property;
    object_class->get_property = get_property;
    object_class->finalize = finalize_element;
    install_properties(object_class);

    GstElementClass* element_class = GST_ELEMENT_CLASS(klass);
    gst_element_class_set_static_metadata(element_class, "Inpaint", "Filter/Effect/Video",
                                          "Fills a masked region of each RGB or NV12 frame", "inpaintrt");
    g_autoptr(GstCaps) caps = gst_caps_from_string(GST_VIDEO_CAPS_MAKE(GST_VIDEO_FORMATS_ALL));  // see answer_query
    gst_element_class_add_pad_template(element_class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
    gst_element_class_add_pad_template(element_class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));

    GstBaseTransformClass* transform_class = GST_BASE_TRANSFORM_CLASS(klass);
    transform_class->start = start_stream;
    transform_class->stop = stop_stream;
    transform_class->query = answer_query;
    transform_class->accept_caps = accept_caps;
    transform_class->sink_event = handle_sink_event;
    GST_VIDEO_FILTER_CLASS(klass)->set_info = check_caps;
    GST_VIDEO_FILTER_CLASS(klass)->transform_frame = transform_frame;
}

static gboolean register_element(GstPlugin* plugin) {
    return gst_element_register(plugin, "inpaint", GST_RANK_NONE, gst_inpaint_get_type());
}

// The licence is Apache-2.0, but older GStreamer releases refuse to load a plugin that names it.
#define PACKAGE "inpaintrt"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, inpaint, "Video inpainting with ONNX Runtime", register_element,
                  "1", GST_LICENSE_UNKNOWN, PACKAGE, "inpaintrt package")
