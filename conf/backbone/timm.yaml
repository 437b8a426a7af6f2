_target_: rgbd_face.recognition.backbones.TimmBackbone
name: resnet18.a1_in1k  # any of timm.list_models()
size: ${crop.size}
pretrained: true  # false starts from random weights, and downloads nothing
path: null  # a file of weights to start from instead
