# cmake -DOUTPUT=x.cpp -DHEADER=y.hpp -DNAMESPACE=n -DFILES=a.h,b.h -P embed.cmake
#
# Defines a string for each file, named after it: whole_segments.h gives kWholeSegmentsText.
string(REPLACE "," ";" FILES "${FILES}")
set(code "#include \"${HEADER}\"\n\nnamespace ${NAMESPACE} {\n")
foreach(path IN LISTS FILES)
  get_filename_component(file ${path} NAME)
  get_filename_component(stem ${path} NAME_WE)
  string(REPLACE "_" ";" words ${stem})
  set(name k)
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 initial)
    string(SUBSTRING ${word} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    string(APPEND name ${initial}${rest})
  endforeach()
  file(READ ${path} text)
  string(APPEND code
    "const std::string_view ${name}Text = R\"kernel(#line 1 \"${file}\"\n${text})kernel\";\n")
endforeach()
file(WRITE ${OUTPUT} "${code}}\n")
