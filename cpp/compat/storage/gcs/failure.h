namespace shardline::storage::gcs {

inline bool MayPass(int status) { return IsTransient(status); }

}  // namespace shardline::storage::gcs
