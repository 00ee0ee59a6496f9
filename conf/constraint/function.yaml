_target_: dabexp.constraints.specs.FunctionSpec
kind: function
name: null       # MODULE.FUNCTION, of (prompt, continuation); it returns a bool, or a number of which more is better
threshold: null  # with a number, a chain stops at this one
weight: 1.0      # within a combination
