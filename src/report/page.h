#pragma once

#include <string_view>

namespace opsweep {

/// The files of src/report/page as one page without data. cmake/page.cmake writes the definition.
std::string_view blank_page();

}  // namespace opsweep
