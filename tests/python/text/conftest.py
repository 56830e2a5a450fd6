from opwheel._torch.loader import load_classes

load_classes()
