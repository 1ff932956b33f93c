// The files at a place: a recording for each case and seed, a list of cases for each run, and for
// each seed a note of the build that recorded it.
//
// To record or replay from another command: choose_place() or read_bos_config(), set the seed, call
// check_writable() before a record, and run the check "record" or "replay". publish_cases()
// afterwards lets `opdiff replay` find the cases by itself. Everything here throws UserError.
#pragma once

#include <set>
#include <unordered_set>

#include "check/settings.h"
#include "recording/format.h"

namespace opdiff {

class Store;
struct Provenance;
struct Row;

// The key in a row's details that says what became of its recording, and its values.
inline constexpr std::string_view kRecordingDetail = "recording";
inline constexpr std::string_view kNotStored = "not stored";
inline constexpr std::string_view kUnusable = "unusable";

// Whether a replay found the row's recording missing, damaged or of no use.
bool lacks_recording(const Row& row);

void save_recording(const Settings& settings, const Recording& recording);
// The recording of this case and seed. The error says whether it is missing, damaged or foreign.
// `before_reading` is told its size.
Recording load_recording(const Settings& settings, const Case& call,
                         const std::function<void(double)>& before_reading = {});

// Writes a small file and reads it back, so that a bad place stops a run before it starts.
void check_writable(const Settings& settings);
// The identities of the cases that have a recording with the settings' seed.
std::unordered_set<uint64_t> recorded_cases(const Settings& settings);
// Notes that this build records the settings' seed there. Unless `replace`, it refuses if another
// build's recordings are in the way.
void claim_place(const Settings& settings, const Provenance& provenance, bool replace);
// A replay's verdicts depend on the recording build as they do on the code.
void add_recorded_build(const Settings& settings, Provenance& provenance);

// Lists the store's cases at the place. Each run adds a file, so shards need no lock.
void publish_cases(const Settings& settings, const Store& store);
std::set<uint64_t> published_seeds(const Settings& settings);
// The lines of every list with the settings' seed.
std::vector<std::string> published_cases(const Settings& settings);

}  // namespace opdiff
