# Joins the report's HTML, CSS and JavaScript into one page, and writes it as C++.
# Run as: cmake -D FOLDER=src/report/page -D OUTPUT=page.cc -P page.cmake

# Each after those that it imports. They become one module, so their top-level names must differ.
foreach(module dom results plots detail case_list overview matrix timings main)
  file(READ ${FOLDER}/${module}.js text)
  string(REGEX REPLACE "import {[^}]*} from \"[^\"]*\";\n" "" text "${text}")
  string(APPEND script "${text}")
endforeach()
foreach(sheet base overview matrix timings plots case_list)
  file(READ ${FOLDER}/${sheet}.css text)
  string(APPEND style "${text}")
endforeach()
file(READ ${FOLDER}/index.html page)
string(REPLACE "<!-- style -->" "<style>\n${style}</style>" page "${page}")
string(REPLACE "<!-- script -->" "<script type=\"module\">\n${script}</script>" page "${page}")

file(WRITE ${OUTPUT} "#include \"report/page.h\"
std::string_view opsweep::blank_page() { return R\"page(${page})page\"; }
")
