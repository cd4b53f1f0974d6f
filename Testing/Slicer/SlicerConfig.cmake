# A stand-in for Slicer's CMake package. It installs files where the real macros do.
set(Slicer_USE_FILE ${CMAKE_BINARY_DIR}/nothing.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
file(WRITE ${Slicer_USE_FILE} "")
set(BUILD_TESTING ON)

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file IN LISTS MODULE_SCRIPTS MODULE_RESOURCES)
    get_filename_component(folder ${file} DIRECTORY)
    if(NOT file MATCHES "^\\.\\.") # the real macro silently leaves these out
      install(FILES ${file} DESTINATION qt-scripted-modules/${folder})
    endif()
  endforeach()
endfunction()

function(slicer_add_python_unittest)
  message(STATUS "Registered test: ${ARGV1}")
endfunction()
