// The commands, each in the file of its name. They throw Failure.
#pragma once

#include "tools/cli/arguments.h"

namespace isofuse::tools::cli {

void RunBatch(const Arguments& arguments);
void RunBench(const Arguments& arguments);
void RunChat(const Arguments& arguments);
void RunDevices(const Arguments& arguments);
void RunEmbed(const Arguments& arguments);
void RunGenerate(const Arguments& arguments);
void RunInspect(const Arguments& arguments);
void RunRerank(const Arguments& arguments);
void RunScore(const Arguments& arguments);
void RunServe(const Arguments& arguments);
void RunTokenize(const Arguments& arguments);
void RunTranscribe(const Arguments& arguments);
void RunTune(const Arguments& arguments);
void RunVerify(const Arguments& arguments);

}  // namespace isofuse::tools::cli
