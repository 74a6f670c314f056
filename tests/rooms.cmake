# With the include path of each TARGET, the preprocessor finds a header of a room below it and none
# of the others.
function(room_test target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SEES" "NOT")
  if(NOT TARGET ${target})
    return()
  endif()
  set(probe "#if !__has_include(\"${arg_SEES}\")\n#error cannot see ${arg_SEES}\n#endif\n")
  foreach(header ${arg_NOT})
    if(NOT EXISTS ${PROJECT_SOURCE_DIR}/${header})
      message(FATAL_ERROR "${header} has moved")
    endif()
    string(APPEND probe "#if __has_include(\"${header}\")\n#error sees ${header}\n#endif\n")
  endforeach()
  file(GENERATE OUTPUT ${target}_probe.cc CONTENT "${probe}")
  add_test(NAME room_of_${target} COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CXX_COMPILER} -fsyntax-only
    "-I$<JOIN:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,;-I>" ${target}_probe.cc)
endfunction()

room_test(isofuse_graph SEES graph/graph.h NOT models/source.h backends/contract/backend.h)
room_test(isofuse_models SEES graph/graph.h NOT backends/contract/backend.h engine/base/errors.h)
room_test(isofuse_cpu SEES backends/contract/backend.h
  NOT backends/cuda/driver/ptx.cuh backends/vulkan/kernels/kernel.cc models/source.h)
room_test(isofuse_cuda_kernels SEES backends/common/flat_step.h
  NOT backends/cuda/lowering/support.cc backends/cpu/lowering/kernels.h)
room_test(isofuse_vulkan_kernels SEES backends/common/flat_step.h
  NOT backends/vulkan/lowering/support.cc backends/cuda/driver/ptx.cuh)
room_test(isofuse_state SEES engine/base/errors.h
  NOT engine/scheduler/job.h engine/load/load.h backends/cpu/lowering/kernels.h)
room_test(isofuse_scheduler SEES engine/state/page_pool.h
  NOT engine/tasks/generation/options.h engine/api/session_impl.h)
room_test(isofuse_c_api SEES isofuse/model.h NOT engine/api/model_impl.h graph/graph.h)
room_test(_native SEES isofuse/model.h NOT engine/api/model_impl.h graph/graph.h)
room_test(run-model SEES isofuse/model.h NOT engine/api/model_impl.h graph/graph.h models/source.h)
