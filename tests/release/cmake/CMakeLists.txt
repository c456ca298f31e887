# A user's project, which takes gpuk from a tarball or from an installation.
cmake_minimum_required(VERSION 3.18)
project(app LANGUAGES C CXX)

if(TARBALL)
  include(FetchContent)
  FetchContent_Declare(gpuk URL "${TARBALL}")
  FetchContent_MakeAvailable(gpuk)
else()
  find_package(gpuk ${WANTED} REQUIRED)
endif()

add_compile_definitions(LINKED)
add_executable(app ../app.c)
add_executable(app_cpp ../app.cpp)
target_link_libraries(app PRIVATE gpuk::gpuk)
target_link_libraries(app_cpp PRIVATE gpuk::gpuk)
