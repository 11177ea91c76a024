"""CDANN, from Li et al., "Deep Domain Generalization via Conditional Invariant Adversarial Networks" (ECCV 2018)."""

from torch import Tensor, nn

from sdgbench.orchestrator.methods.dann import DANN


class CDANN(DANN):
    """DANN whose discriminator is also told each image's class, and weighs all classes alike."""

    name = "cdann"

    def further_parts(self) -> dict[str, nn.Module]:
        return {"classes": nn.Embedding(self.model.classes, self.model.embedding_size)}

    def discriminator_input(self, features: Tensor, labels: Tensor) -> Tensor:
        embedded: Tensor = self.discriminator.net["classes"](labels)
        return features + embedded

    def weighed(self, losses: Tensor, labels: Tensor) -> Tensor:
        alike = (labels[:, None] == labels).sum(dim=1)
        return (losses / (alike * (labels.max() + 1))).sum()
