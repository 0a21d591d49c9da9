// metal_stdlib, beside this folder, has all that the generated source uses.
