cmake_minimum_required(VERSION 3.18)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release")
project(inpaint LANGUAGES CXX)

include(runner.cmake)
add_executable(inpaint main.cpp)
target_link_libraries(inpaint PRIVATE runner)
