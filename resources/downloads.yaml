# Everything that spcl fetches. A file has a `url`, or a `hub` repository and a `revision`.
# `unpack` replaces an archive with its contents. `otherwise` ends the message when a download fails.

imagenette:
  disk_mb: 3200
  otherwise: Give imagenette= a copy of imagenette2.tgz, or the unpacked folder of any edition.
  files:
    imagenette2.tgz:
      url: https://s3.amazonaws.com/fast-ai-imageclas/imagenette2.tgz
      checksum: md5:fe2fc210e6bb7c5664d602c3cd71e612
      unpack: true

stl10:
  disk_mb: 5800
  otherwise: Give stl10= a copy of stl10_binary.tar.gz, or the unpacked folder.
  files:
    stl10_binary.tar.gz:
      url: http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz
      checksum: md5:91f7769df0f17e558f3565bffb0c7dfb
      unpack: true

dinov2:
  disk_mb: 90
  otherwise: silhouettes=grabcut needs no download, nor does a folder of your own in masks=.
  files:
    model.safetensors:
      hub: facebook/dinov2-small
      revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
      checksum: sha256:ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1

resnet18:
  disk_mb: 47
  otherwise: gram_features=untrained needs no download.
  files:
    model.safetensors:
      hub: timm/resnet18.a1_in1k
      revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf
      checksum: sha256:80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612

texture_features:
  disk_mb: 47
  otherwise: gram_features=untrained needs no download.
  files:
    model.safetensors:
      hub: timm/resnet18.tv_in1k
      revision: bbd144b3e5565108aad885f145491d11bc6ce807
      checksum: sha256:694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81

tracer:
  disk_mb: 270
  otherwise: Give tracer_weights= a copy of tracer_b7.pth, or use silhouettes=dinov2 or silhouettes=grabcut.
  files:
    tracer_b7.pth:
      hub: Carve/tracer_b7
      revision: d8a8fd9e7b3fa0d2f1506fe7242966b34381e9c5
      checksum: sha512:c439c5c12d4d43d5f9be9ec61e68b2e54658a541bccac2577ef5a54fb252b6e8415d41f7ec2487033d0c02b4dd08367958e4e62091318111c519f93e2632be7b

adain:
  disk_mb: 100
  otherwise: Give adain_weights= a folder with vgg_normalised.pth and decoder.pth, or use style_transfer=gram.
  files:
    vgg_normalised.pth:
      url: https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0/vgg_normalised.pth
      checksum: sha256:804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a
    decoder.pth:
      url: https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0/decoder.pth
      checksum: sha256:379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472

paintings:
  disk_mb: 2
  otherwise: Give styles= a folder of paintings, or use paintings=generated.
  files:
    starry_night.jpg:  # van Gogh, The Starry Night, 1889
      url: https://raw.githubusercontent.com/jcjohnson/fast-neural-style/813c83441953ead2adb3f65f4cc2d5599d735fa7/images/styles/starry_night.jpg
      checksum: sha256:0592ab0f7b51b3ce72608a95e53880bd93971e5b48f93a0ce8dfd3cbccf3d098
    composition_vii.jpg:  # Kandinsky, Composition VII, 1913
      url: https://raw.githubusercontent.com/jcjohnson/fast-neural-style/813c83441953ead2adb3f65f4cc2d5599d735fa7/images/styles/composition_vii.jpg
      checksum: sha256:8f992ed4aecd6dd56972d7bc8166761de7c94e670ee6effa8fd05f3daeb33409
    wave_crop.jpg:  # Hokusai, The Great Wave, c. 1831
      url: https://raw.githubusercontent.com/jcjohnson/fast-neural-style/813c83441953ead2adb3f65f4cc2d5599d735fa7/images/styles/wave_crop.jpg
      checksum: sha256:e58c782cb8f135f32bb9678468901aaace4f2f037286e9d914208de7108026e7

ood:  # The model-vs-human benchmark. No checksums are published, so its images are counted.
  disk_mb: 2000
  otherwise: Give ood= a folder with some or all of the benchmark's sets, unpacked.
  files:
    colour.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/colour.tar.gz, unpack: true}
    contrast.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/contrast.tar.gz, unpack: true}
    high-pass.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/high-pass.tar.gz, unpack: true}
    low-pass.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/low-pass.tar.gz, unpack: true}
    phase-scrambling.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/phase-scrambling.tar.gz, unpack: true}
    power-equalisation.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/power-equalisation.tar.gz, unpack: true}
    false-colour.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/false-colour.tar.gz, unpack: true}
    rotation.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/rotation.tar.gz, unpack: true}
    eidolonI.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/eidolonI.tar.gz, unpack: true}
    eidolonII.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/eidolonII.tar.gz, unpack: true}
    eidolonIII.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/eidolonIII.tar.gz, unpack: true}
    uniform-noise.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/uniform-noise.tar.gz, unpack: true}
    sketch.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/sketch.tar.gz, unpack: true}
    stylized.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/stylized.tar.gz, unpack: true}
    edge.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/edge.tar.gz, unpack: true}
    silhouette.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/silhouette.tar.gz, unpack: true}
    cue-conflict.tar.gz: {url: https://github.com/bethgelab/model-vs-human/releases/download/v0.1/cue-conflict.tar.gz, unpack: true}
