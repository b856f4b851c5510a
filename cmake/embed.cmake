# Puts text files into a program.
#
#   requant_embed(requant_tools tools/report/page_files.inc src/tools/report/page/report.css ...)
#
# generates a file of that name for the target to include. It holds one `{"report.css", "content"},` for each file,
# in the order given, and so initializes an array of structs with two std::string_view members. Clang warns of a
# file over 64 KiB.

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(file ${FILES})
    file(READ ${file} hex HEX)
    string(LENGTH "${hex}" digits)
    math(EXPR size "${digits} / 2")
    string(REPEAT "." 64 line)
    string(REGEX REPLACE "(${line})" "\\1\"\n\"" hex "${hex}")
    string(REGEX REPLACE "([0-9a-f][0-9a-f])" "\\\\x\\1" escaped "${hex}")
    cmake_path(GET file FILENAME name)
    string(APPEND entries "{\"${name}\", {\n\"${escaped}\", ${size}}},\n")
  endforeach()
  file(WRITE ${OUTPUT} "${entries}")
  return()
endif()

function(requant_embed target name)
  set(output ${PROJECT_BINARY_DIR}/generated/${name})
  set(files)
  foreach(file ${ARGN})
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    list(APPEND files ${file})
  endforeach()
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DFILES=${files}" -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  string(MAKE_C_IDENTIFIER "requant_embed_${name}" step)
  add_custom_target(${step} DEPENDS ${output})
  add_dependencies(${target} ${step})
  # So a linter that builds only the generated headers has this one too.
  add_dependencies(requant_schemas ${step})
endfunction()
