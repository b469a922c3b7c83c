cmake_minimum_required(VERSION 3.18)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release")
project(inpaint LANGUAGES CXX)

# Not find_package: the CMake files in conda-forge's ONNX Runtime name the wrong include directory.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

add_executable(inpaint main.cpp image_io.cpp)
target_compile_features(inpaint PRIVATE cxx_std_17)
target_include_directories(inpaint SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}" "${STB_INCLUDE_DIR}")
# Link the libstdc++ beside the library, if there is one: conda-forge's build needs a newer one than a system may have.
get_filename_component(ONNXRUNTIME_LIBRARY_DIR "${ONNXRUNTIME_LIBRARY}" DIRECTORY)
target_link_directories(inpaint PRIVATE "${ONNXRUNTIME_LIBRARY_DIR}")
target_link_libraries(inpaint PRIVATE "${ONNXRUNTIME_LIBRARY}")
