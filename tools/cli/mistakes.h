// Says what to type instead of a command line that was meant for llama.cpp, or is misspelt.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace isofuse::tools::cli {

// Of the names that `word` abbreviates or nearly spells, the nearest. Empty if there is none.
std::string Nearest(const std::string& word, const std::vector<std::string>& names);

// A command's options, with their dashes, and whether each takes a value.
using KnownOptions = std::map<std::string, bool>;

// Throws UsageError at a word that the parser would misread, as it reads -ngl as -n gl.
void CheckOptionNames(std::span<const std::string> words, const KnownOptions& options);

// Throws UsageError if the first word is neither a command nor an option, and is no model either.
void CheckFirstWord(const std::string& word, const std::vector<std::string>& commands);

}  // namespace isofuse::tools::cli
