"""Shards as other people's scripts write them."""

import tensorflow as tf

from support import encode, picture, write


def feature(value):
    values = value if isinstance(value, list) else [value]
    if isinstance(values[0], int):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))
    if isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=map(tf.compat.as_bytes, values)))


def write_records(path, rows, compression=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            features = tf.train.Features(feature={key: feature(v) for key, v in row.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())
    return path


def imagenet(folder, compression=""):
    """Labels from 1, and two classes with one name, as the TPU tutorials' script leaves them."""

    def rows(first, count):
        return (
            {
                "image/encoded": encode(picture(i)) if i != 3 else b"",
                "image/class/label": 1 + i % 2,
                "image/class/synset": ["n02012849", "n03126707"][i % 2],
                "image/class/text": "crane",
                "image/filename": f"{i}.JPEG",
                "image/object/bbox/xmin": [0.5] * (1 + i % 3),
            }
            for i in range(first, first + count)
        )

    write_records(folder / "train-00000-of-00003", rows(0, 10), compression)
    write_records(folder / "train-00001-of-00003", rows(10, 10), compression)
    write_records(folder / "train-00002-of-00003", [], compression)
    write_records(folder / "validation-00000-of-00001", rows(20, 4), compression)
    write(folder / "synsets.txt", b"n02012849\n")
    return folder
