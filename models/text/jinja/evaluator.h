#pragma once

#include <chrono>

#include "models/text/jinja/syntax.h"

namespace isofuse::jinja {

absl::StatusOr<Text> Render(const Block& program, Dict variables,
                            std::chrono::system_clock::time_point now);

}  // namespace isofuse::jinja
