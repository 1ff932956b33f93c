# The HTML report's page, style and script become one string in the executable.
set(page_folder ${PROJECT_SOURCE_DIR}/src/report/page)
file(GLOB page_sections CONFIGURE_DEPENDS ${page_folder}/sections/*.js)
set(page_scripts ${page_folder}/parts.js ${page_sections} ${page_folder}/main.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${page_folder}/report.html ${page_folder}/report.css ${page_scripts})
file(READ ${page_folder}/report.html page_html)
file(READ ${page_folder}/report.css page_css)
set(page_js "")
foreach(script IN LISTS page_scripts)
  file(READ ${script} text)
  string(APPEND page_js "${text}\n")
endforeach()
string(REPLACE "{{style}}" "${page_css}" page "${page_html}")
string(REPLACE "{{script}}" "${page_js}" page "${page}")

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/page.cpp @ONLY CONTENT [[
#include "report/html.h"
const std::string_view opdiff::kPage = R"opdiff_page(@page@)opdiff_page";
]])
target_sources(opdiff_report PRIVATE ${PROJECT_BINARY_DIR}/generated/page.cpp)
