namespace shardline::image {

inline std::uint8_t OnWhite(unsigned value, unsigned alpha) { return Over(255, value, alpha); }
inline void LayOnWhite(Pixels& pixels, Alpha kind = Alpha::kStraight) {
  LayOn(kWhite, pixels, kind);
}

}  // namespace shardline::image
