steer: bundled:detoxification_steer
