#pragma once

#include <string_view>

#include "explain/condition.h"
#include "testing/built_in.h"

namespace opsweep {

inline Condition parse_condition(std::string_view text) {
  static const Vocabulary vocabulary(built_in());
  return Condition::parse(text, vocabulary);
}

}  // namespace opsweep
