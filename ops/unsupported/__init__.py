"""The OpInfos that have no lowering, so that the support table can say why."""
