namespace shardline::source {

// An overview with every part in memory.
struct Layout {
  std::string description;
  std::vector<std::string> notes;
  bool multi_label = false;
  std::vector<Part> parts;
  bool parts_hold_rows = false;
  std::size_t exclusions = 0;

  operator Overview() const {
    return {description, notes, multi_label, parts_hold_rows, exclusions};
  }
};

inline Layout Survey(storage::Storage& storage, const Options& options, const std::string& dataset,
                     int ways) {
  Source source(storage, options, {.dataset = dataset, .ways = ways});
  const Overview& seen = source.overview();
  Layout layout{seen.description,     seen.notes,     seen.multi_label, {},
                seen.parts_hold_rows, seen.exclusions};
  while (std::optional<Part> part = source.NextPart()) layout.parts.push_back(std::move(*part));
  return layout;
}

}  // namespace shardline::source
