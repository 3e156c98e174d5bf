# Only the arithmetic and the sampling are optimized. The rest of llama.cpp then builds in a fraction of the time.
if(PROJECT_NAME STREQUAL "ggml")
  set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL set_source_files_properties
    src/llama-grammar.cpp src/llama-sampler.cpp src/llama-vocab.cpp common/sampling.cpp
    DIRECTORY src common PROPERTIES COMPILE_OPTIONS -O2)
endif()
