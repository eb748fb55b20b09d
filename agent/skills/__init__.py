"""Skills: folders of instructions that the operator installs."""
