# Your own file, with the preprocessing of the original AdaFace release. Mind its licence.
defaults:
  - arcface

path: adaface.onnx
channels: bgr
