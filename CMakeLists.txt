# Builds the extension module `_core`. pip runs this through scikit-build-core; see docs/code.md.
cmake_minimum_required(VERSION 3.20...4.0)
project(rhoflow VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

option(RHOFLOW_WERROR "Treat compiler warnings as errors" OFF)
option(RHOFLOW_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
set(RHOFLOW_SETS baseline avx2 avx512 CACHE STRING "The instruction sets to build")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code from one instruction set into another.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(WARNING "OpenMP was not found, so rhoflow will run on one thread.")
endif()

# Use an installed xsimd if there is a recent one, and otherwise the headers in the pythran wheel.
find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_directory OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  add_library(xsimd INTERFACE IMPORTED)
  target_include_directories(xsimd INTERFACE "${pythran_directory}")
endif()

include_directories(cpp)
# The compiler may not fuse a multiplication with an addition. Every FMA is written out in the code,
# so that a formula rounds in the same way wherever it is inlined. -Wall includes -Wswitch, which
# reports a `switch` over an enum that lacks one of its members.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra
                    $<$<BOOL:${RHOFLOW_WERROR}>:-Werror>)

if(RHOFLOW_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -Og -g1 -UNDEBUG)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# The files in cpp/simd/tables are compiled once for each instruction set, and all others once.
file(GLOB core_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
file(GLOB simd_tables CONFIGURE_DEPENDS cpp/simd/tables/*.cpp)
pybind11_add_module(_core ${core_sources})
target_compile_definitions(_core PRIVATE
  RHOFLOW_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
  RHOFLOW_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_link_libraries(_core PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)

# Compiles the SIMD kernels for one instruction set, with the compiler flags that follow its name.
# The linker keeps one copy of each inline function, so every set gets namespaces of its own, for
# our code and for xsimd's.
function(add_instruction_set name)
  if(NOT name IN_LIST RHOFLOW_SETS)
    return()
  endif()
  string(TOUPPER ${name} upper)
  target_compile_definitions(_core PRIVATE RHOFLOW_HAS_${upper})
  add_library(simd_${name} OBJECT ${simd_tables})
  target_compile_definitions(simd_${name} PRIVATE RHOFLOW_ISA=${name} xsimd=xsimd_${name})
  target_compile_options(simd_${name} PRIVATE ${ARGN})
  if(RHOFLOW_SANITIZE)
    # The checks that are turned off here would keep every vector in memory, and make the kernels
    # ten times as slow.
    target_compile_options(simd_${name} PRIVATE
      -O1 -fno-sanitize=null,alignment,object-size,vptr -fno-sanitize-address-use-after-scope)
  endif()
  target_link_libraries(simd_${name} PRIVATE xsimd)
  target_link_libraries(_core PRIVATE simd_${name})
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" RHOFLOW_X86)
if(RHOFLOW_X86)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()

install(TARGETS _core DESTINATION rhoflow)
