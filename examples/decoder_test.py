import torch

import atenforge
from atenforge.examples import decoder


def test_one_file_decodes_every_prompt():
    model, args = decoder.build()
    program = atenforge.export(model, args, dynamic_axes={"prompt": [0]})
    assert [node.op_type for node in program.model.graph.all_nodes()].count("Loop") == 1
    prompts = [torch.randint(1, 20, (length,)) for length in range(1, 21)]
    answers = [model(prompt) for prompt in prompts]
    torch.testing.assert_close([program(prompt)[0] for prompt in prompts], answers)
    assert min(map(len, answers)) < max(map(len, answers)) == model.most_new_tokens
