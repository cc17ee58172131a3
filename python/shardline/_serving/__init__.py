"""What uses a trained model: conversion, evaluation and prediction."""
