from inpaintrt.parameters import translate_parameters


def test_known_parameters_become_controls():
    message = 'use `hole="black"` or `grow=3`, not `grow` or `other`'
    controls = {"hole": "--hole", "grow": "--grow"}
    assert translate_parameters(message, controls) == "use --hole black or --grow 3, not --grow or `other`"
    assert translate_parameters('`hole="black"`', {"hole": "Hole"}, "{control}: {value}") == "Hole: black"
