// Packs class folders, then reads one epoch of training batches: pack_and_load SOURCE DATASET

#include <shardline/loader/loader.h>
#include <shardline/pack/pack.h>
#include <shardline/storage/open.h>
#include <shardline/storage/paths/path.h>

#include <cstddef>
#include <exception>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: pack_and_load SOURCE DATASET\n";
    return 2;
  }
  try {
    const auto storage = shardline::storage::Open();
    shardline::pack::Options options;
    options.source.source = shardline::storage::Canonical(argv[1]);
    options.dataset = shardline::storage::Canonical(argv[2]);
    shardline::Progress silence;
    const shardline::pack::Report report = shardline::pack::Pack(*storage, options, silence);

    shardline::loader::Loader loader(*storage, *report.dataset, {.batch_size = 32, .size = 224});
    std::size_t images = 0;
    while (const auto batch = loader.Next()) images += batch->ids.size();
    std::cout << images << " training images\n";
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
