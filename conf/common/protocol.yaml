# What every protocol takes.
name: null
training_people: 0  # share set aside to learn from, and never tested
strangers: null  # share of the tested people left out of the gallery; null is a closed set
fusion: null  # best, mean or worst makes each person's recording one probe
gallery_sensor: null
probe_sensor: null
