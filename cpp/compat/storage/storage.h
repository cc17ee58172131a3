namespace shardline::storage {

using Oddity = IrregularFile;

}  // namespace shardline::storage
