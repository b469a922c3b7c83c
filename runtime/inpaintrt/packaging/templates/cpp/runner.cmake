# Defines the static library `runner`.

# Not find_package: the CMake files in conda-forge's ONNX Runtime name the wrong include directory.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

add_library(runner STATIC "${CMAKE_CURRENT_LIST_DIR}/runner.cpp" "${CMAKE_CURRENT_LIST_DIR}/image_io.cpp")
# Hidden symbols cannot collide with another plugin's copy of stb.
set_target_properties(runner PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_features(runner PUBLIC cxx_std_17)
target_include_directories(runner SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}" "${STB_INCLUDE_DIR}")
# Link the libstdc++ beside the library, if there is one: conda-forge's build needs a newer one than a system may have.
get_filename_component(ONNXRUNTIME_LIBRARY_DIR "${ONNXRUNTIME_LIBRARY}" DIRECTORY)
target_link_directories(runner PUBLIC "${ONNXRUNTIME_LIBRARY_DIR}")
target_link_libraries(runner PUBLIC "${ONNXRUNTIME_LIBRARY}")
