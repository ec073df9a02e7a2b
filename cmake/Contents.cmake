# What each of the two components holds, wherever it is installed.

set(plait_runtime_tools plait-run-module plait-benchmark-module plait-dump-module)
set(plait_compiler_tools plait-compile plait-calibrate plait-interpret plait-opt)

# The Debian packages whose code is compiled into it.
set(plait_runtime_credits
  libcli11-dev libflatbuffers-dev libfmt-dev libprotozero-dev libtbb-dev libvulkan-dev
  libxxhash-dev nlohmann-json3-dev)
set(plait_compiler_credits
  glslang-dev libcli11-dev libflatbuffers-dev libfmt-dev liblld-22-dev libmlir-22-dev
  libprotozero-dev libxxhash-dev llvm-22-dev nlohmann-json3-dev spirv-tools)

# plait_install_notices(COMPONENT FOLDER PACKAGE…): the licences of those that dpkg has installed.
function(plait_install_notices component folder)
  foreach(package ${ARGN})
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    install(FILES ${notice} DESTINATION ${folder} RENAME ${package} COMPONENT ${component} OPTIONAL)
  endforeach()
endfunction()
