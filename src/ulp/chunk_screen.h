// Takes a block of results through the screen, a chunk at a time, and into a ledger.
#pragma once

#include "ulp/encloser.h"
#include "ulp/ledger.h"

namespace opdiff::screening {

struct ResultBlock {
  std::span<const Tensor> operands;
  const Tensor& results;
  std::span<double> errors;  // may be empty
  int operand;               // -1 for values
  UlpLedger& ledger;
  Encloser* encloser;  // without one, the reference is asked about all
};

struct ChunkScratch {
  Enclosures values = {};
  ErrorBounds errors = {};
  std::vector<std::vector<double>> operands;
  std::vector<double> results;
  std::array<float, kChunk> narrow_results = {};
};

void screen_results(const ResultBlock& block, ChunkScratch& scratch);

}  // namespace opdiff::screening
