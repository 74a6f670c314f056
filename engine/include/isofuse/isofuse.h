// The whole C++ API. Start at Model::Load, SpeechModel::Load or graph::Builder.
//
// The library never aborts, exits, prints or touches the network, and needs no set-up. It throws
// nothing but std::bad_alloc, and that only from calls that do not return a Result.
// An object that has been moved from may only be assigned to or destroyed.
#pragma once

#include "isofuse/chat.h"        // IWYU pragma: export
#include "isofuse/devices.h"     // IWYU pragma: export
#include "isofuse/generation.h"  // IWYU pragma: export
#include "isofuse/graph.h"       // IWYU pragma: export
#include "isofuse/inspect.h"     // IWYU pragma: export
#include "isofuse/model.h"       // IWYU pragma: export
#include "isofuse/reply.h"       // IWYU pragma: export
#include "isofuse/result.h"      // IWYU pragma: export
#include "isofuse/retrieval.h"   // IWYU pragma: export
#include "isofuse/session.h"     // IWYU pragma: export
#include "isofuse/speech.h"      // IWYU pragma: export
#include "isofuse/text_codec.h"  // IWYU pragma: export
