"""Each kind of --model, with the input scaling that its weights expect."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

from shardline._base.errors import ShardlineError, UsageError
from shardline._jobs.restore import load_model
from shardline._model import models
from shardline._model.card import Card
from shardline._model.graph import saved_model as export
from shardline._storage.folders import open_folder
from shardline._training.features.linear_head import LinearHead
from shardline._training.optimization.optimizer import Optimizer
from shardline._training.plan import Options
from trainer import optimizer_for, planned, smooth

ORANGE = np.full((1, 32, 32, 3), (255, 127.5, 0), np.float32)


def build(model, classes=3, size=32, pretrained=False, **arguments):
    names = list(map(str, range(classes)))
    return models.build(Card(model, pretrained, size, "center", names, False), 0, **arguments)


@pytest.mark.parametrize(
    ("model", "scaled"),
    [
        ("mobilenet", (1, 0, -1)),
        ("VGG16", (0 - 103.939, 127.5 - 116.779, 255 - 123.68)),
        ("MobileNetV3Small", (255, 127.5, 0)),  # It has a scaling layer of its own.
    ],
)
def test_keras_applications(model, scaled):
    classifier = build(model, frozen=True)
    np.testing.assert_allclose(classifier.scaling(tf.constant(ORANGE))[0, 0, 0], scaled, atol=1e-4)
    assert classifier.infer(classifier.network.get_weights(), ORANGE).shape == (1, 3)
    assert classifier.trainable == classifier.head
    assert not classifier.statistics


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(**arguments):
        raise Exception("URL fetch failure")

    monkeypatch.setattr(models, "_applications", lambda: {"resnet50": offline})
    with pytest.raises(ShardlineError, match=r"cannot download .* ResNet50.*--weights none"):
        build("ResNet50", pretrained=True)


def test_a_keras_hub_preset_from_a_folder(tmp_path):
    from keras_hub.layers import ResNetImageConverter
    from keras_hub.models import ResNetBackbone

    backbone = ResNetBackbone([64], [3], [64], [1], [1], "basic_block")
    backbone.save_to_preset(tmp_path)
    ResNetImageConverter(scale=1 / 255, offset=[-1, -2, -3]).save_to_preset(tmp_path)
    classifier = build(str(tmp_path), pretrained=True)
    np.testing.assert_equal(classifier.network.get_weights()[:-2], backbone.get_weights())
    np.testing.assert_allclose(classifier.scaling(ORANGE)[0, 0, 0], (0, -1.5, -3), atol=1e-6)
    assert [classifier.network.weights[i].shape for i in classifier.head] == [(64, 3), (3,)]


def vgg():
    from keras_hub.models import VGGBackbone, VGGImageClassifier

    backbone = VGGBackbone([1, 1], [4, 4], image_shape=(32, 32, 3))
    return VGGImageClassifier(backbone, 10, pooling_hidden_dim=8, activation="softmax")


def mobilenet():
    from keras_hub.models import MobileNetBackbone, MobileNetImageClassifier

    backbone = MobileNetBackbone(
        stackwise_expansion=[[8]],
        stackwise_num_blocks=[1],
        stackwise_num_filters=[[8]],
        stackwise_kernel_size=[[3]],
        stackwise_num_strides=[[2]],
        stackwise_se_ratio=[[None]],
        stackwise_activation=[["relu"]],
        stackwise_padding=[[1]],
        output_num_filters=8,
        depthwise_filters=8,
        depthwise_stride=2,
        depthwise_residual=False,
        last_layer_filter=8,
    )
    return MobileNetImageClassifier(backbone, 10, num_features=12)


def save_preset(make, folder):
    task = make()
    converter = task.preprocessor_cls.image_converter_cls(scale=1 / 255)
    task.preprocessor = task.preprocessor_cls(converter)
    task.save_to_preset(folder)
    return task


@pytest.mark.parametrize("make", [vgg, mobilenet])
def test_a_preset_keeps_all_but_its_last_layer(make, tmp_path):
    saved = save_preset(make, tmp_path).get_weights()
    classifier = build(str(tmp_path), pretrained=True, precision="bfloat16", frozen=True)
    *body, kernel, bias = classifier.network.get_weights()
    np.testing.assert_equal(body, saved[:-2])
    assert classifier.trainable == [len(body), len(body) + 1]
    assert (kernel.shape, kernel.any()) == ((saved[-2].shape[0], 3), False)
    # Neither 16 bits nor a softmax would let these through.
    logits = np.float32([1.0001, -2, 300.01])
    np.testing.assert_array_equal(
        classifier.infer([*body, kernel, bias + logits], ORANGE)[0], logits
    )


def test_a_preset_takes_the_width_of_the_weights_that_it_must_fit(tmp_path):
    """The first release gave every timm MobileNetV3 a last convolution of one width."""
    save_preset(mobilenet, tmp_path)
    builder = models.builder_for(str(tmp_path), saved=[np.zeros((7, 3)), np.zeros(3)])
    network = build(str(tmp_path), pretrained=True, builder=builder).network
    assert [weight.shape for weight in network.weights[-3:]] == [(7,), (7, 3), (3,)]


def test_a_preset_loads_again_without_the_preset(tmp_path):
    save_preset(vgg, tmp_path / "preset")
    card = Card(str(tmp_path / "preset"), True, 32, "center", list("abc"), False)
    classifier = models.build(card, 0)
    weights = [weight + 0.01 for weight in classifier.network.get_weights()]
    export.export(classifier, weights, card, [open_folder(f"{tmp_path}/model")])
    shutil.rmtree(tmp_path / "preset")
    np.testing.assert_allclose(
        load_model(tmp_path)(ORANGE), classifier.infer(weights, ORANGE), rtol=1e-5
    )


def dinov2(hub):
    shape = {"image_shape": (28, 28, 3), "position_embedding_shape": (28, 28)}
    return hub.models.DINOV2Backbone(4, 1, 8, 2, 16, **shape), hub.layers.DINOV2ImageConverter


def clip(hub):
    vision = hub.models.CLIPVisionEncoder(8, 8, 1, 2, 16, image_shape=(32, 32, 3))
    text = hub.models.CLIPTextEncoder(20, 8, 8, 1, 2, 16)
    return hub.models.CLIPBackbone(vision, text, 6), hub.layers.CLIPImageConverter


def siglip(hub):
    vision = hub.models.SigLIPVisionEncoder(8, 8, 1, 2, 16, image_shape=(32, 32, 3))
    text = hub.models.SigLIPTextEncoder(20, 8, 8, 1, 2, 16)
    return hub.models.SigLIPBackbone(vision, text), hub.layers.SigLIPImageConverter


@pytest.mark.parametrize(("make", "width"), [(dinov2, 16), (clip, 6), (siglip, 8)])
def test_a_backbone_without_a_classifier(make, width, tmp_path):
    import keras_hub

    backbone, converter = make(keras_hub)
    preset = tmp_path / "preset"
    backbone.save_to_preset(preset)
    converter(scale=1 / 128, offset=-1).save_to_preset(preset)
    card = Card(str(preset), True, 32, "center", list("abc"), False)
    classifier = models.build(card, 0)
    head = LinearHead.find(classifier, 32)
    weights = classifier.network.get_weights()
    features = head.backbone.infer(weights, ORANGE)
    assert features.shape == (1, width)
    if make is not dinov2:  # Which has adapted to another size.
        expected = backbone.get_vision_embeddings(ORANGE / 128 - 1)
        np.testing.assert_allclose(features, expected, atol=1e-5)
        assert classifier.network.count_params() < backbone.count_params() - 20 * 8
        with pytest.raises(UsageError, match="Use --size 32"):
            build(str(preset), size=64, pretrained=True)

    weights[head.kernel] = np.arange(3 * width, dtype=np.float32).reshape(width, 3)
    export.export(classifier, weights, card, [open_folder(f"{tmp_path}/model")])
    shutil.rmtree(preset)
    expected = classifier.infer(weights, ORANGE)
    np.testing.assert_allclose(load_model(tmp_path)(ORANGE), expected, atol=1e-3)


def test_a_preset_that_cannot_load_says_why_and_lists_others(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "convnextv2"}')
    with pytest.raises(ShardlineError, match=r"no converter .*convnextv2.* hf://facebook/dinov2"):
        build(str(tmp_path), pretrained=True)


def test_the_imagenet_recipe():
    flags = ("--recipe", "imagenet", "--batch-size", 1024)
    options = Options(**planned("train", "in", "out", *flags)["options"])
    assert optimizer_for(options, 10) == Optimizer("sgd", 0.4, 1, 1e-4, 50, 900)
    assert (options.label_smoothing, options.augment, options.weights) == (0.1, "imagenet", "none")

    network = build(options.model, classes=1000, size=options.size).network
    assert sum(np.prod(w.shape) for w in network.trainable_weights) == 25_557_032  # As torchvision.
    strided = [layer for layer in network.layers if getattr(layer, "strides", None) == (2, 2)]
    assert sum(getattr(layer, "kernel_size", None) == (3, 3) for layer in strided) == 3


def with_softmax(num_classes):
    network = smooth(num_classes, 32)
    network.layers[-1].activation = keras.activations.softmax
    return network


def too_wide(num_classes, size):
    return smooth(num_classes + 1, size)


def test_a_users_final_softmax_is_not_applied_twice():
    plain, squashed = build("trainer:smooth"), build("test_train_models:with_softmax")
    weights = plain.network.get_weights()
    np.testing.assert_array_equal(squashed.infer(weights, ORANGE), plain.infer(weights, ORANGE))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("no.such:function", "No module named"),
        ("trainer:missing", "no attribute"),
        ("test_train_models:too_wide", "each of 3 classes"),
        ("operator:add", "not a keras.Model"),
        ("Xception", "at least 71x71"),
    ],
)
def test_models_that_cannot_work_are_refused(model, words):
    with pytest.raises(UsageError, match=words):
        build(model)
