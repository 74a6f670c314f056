#pragma once

#include "engine/sampling/schema/document.h"
#include "engine/sampling/schema/facts.h"

namespace isofuse::schema {

// Reads the parts of `document` that its root leads to. A keyword that is malformed or cannot be
// enforced is reported there, and left out.
Logic ReadLogic(Document& document, Patterns& patterns, Budget& budget);

}  // namespace isofuse::schema
