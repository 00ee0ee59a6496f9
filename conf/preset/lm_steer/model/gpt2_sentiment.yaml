steer: bundled:sentiment_steer
